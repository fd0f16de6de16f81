"""Evidence, cross-validation and information criteria."""
