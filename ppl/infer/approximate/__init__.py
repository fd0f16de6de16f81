"""Methods with a loop of their own, which approximate the posterior or weigh draws."""
