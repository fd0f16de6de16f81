"""What follows a fit: predict, criticise, compare and average."""
