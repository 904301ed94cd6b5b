# The five-point regression that the examples of rjags use. It must be recompiled before use.
LINE <- local(envir = new.env(parent = asNamespace("rjags")), {
  self <- new_self(name = "LINE", n.adapt = 1000, quiet = FALSE, lines = c(
    "model {",
    "  for (i in 1:N) {",
    "    mu[i] <- alpha + beta * (x[i] - xbar)",
    "    Y[i] ~ dnorm(mu[i], tau)",
    "  }",
    "  alpha ~ dnorm(0, 1.0E-6)",
    "  beta ~ dnorm(0, 1.0E-6)",
    "  tau ~ dgamma(0.001, 0.001)",
    "  sigma <- 1 / sqrt(tau)",
    "}"
  ))
  self$data <- list(N = 5, Y = c(1, 3, 3, 3, 5), x = c(1, 2, 3, 4, 5), xbar = 3)
  self$state <- rep(list(list(alpha = 3, beta = 1, tau = 1)), 2)
  model_object(self)
})
