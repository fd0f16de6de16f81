"""The three full conditionals that can be both drawn from and integrated out: conjugate, Gaussian and finite."""
