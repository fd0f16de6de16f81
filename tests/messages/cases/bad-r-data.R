y <- runif(3)
