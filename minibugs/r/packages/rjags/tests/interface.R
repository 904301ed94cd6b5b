# What the manual of rjags promises, and what packages rely on. The real rjags passes this too.
library(rjags)

raises <- function(code, words) {
  caught <- tryCatch({ code; NULL }, error = identity, warning = identity)
  stopifnot(inherits(caught, "condition"), grepl(words, conditionMessage(caught), fixed = TRUE))
}
same <- function(x, y) stopifnot(identical(x, y))
near <- function(x, y, by) stopifnot(abs(x - y) < by)
model <- function(text, ...) jags.model(textConnection(text), ..., quiet = TRUE)
seeded <- function(seed, name = "base::Mersenne-Twister") list(.RNG.name = name, .RNG.seed = seed)
briefly <- suppressWarnings

text <- c(
  "data { twice <- 2 * N }",
  "model { for (i in 1:N) { y[i] ~ dpois(exp(b[2])) }",
  "  b[2] ~ dnorm(0, 1.0E-6)  b[3] <- 4  one[1] <- 3",
  "  for (i in 1:2) { for (j in 1:2) { M[i,j] <- i + 10 * j } } }"
)
data <- list(y = c(first = 4L, NA, 6L), N = 3)
m <- model(text, data, list(seeded(1), seeded(2)), n.chains = 2)

# The object
same(names(m), c("ptr", "data", "model", "state", "nchain", "iter", "sync", "recompile"))
same(list(m$model(), m$nchain(), m$iter()), list(text, 2L, 1000L))
same(m$data(), list(N = 3, twice = 6, y = c(4, NA, 6)))
same(lapply(coef(m, 2), is.na), list(b = c(TRUE, FALSE, TRUE), y = c(TRUE, FALSE, TRUE)))
same(names(m$state(internal = TRUE)[[1]]), c(".RNG.state", "b", "y", ".RNG.name"))
same(variable.names(m), c("twice", "N", "y", "b", "one", "M"))
same(unname(list.samplers(m)), list("b[2]"))
stopifnot(is.null(update(m, 10)), adapt(m, 50), m$iter() == 1010)

# Shapes, names, order and iteration numbers
s <- briefly(coda.samples(m, c("one", "b", "M[1:2,2]", "N"), 7, thin = 3))
same(coda::varnames(s), c("M[1,2]", "M[2,2]", "N", "b[2]", "b[3]", "one"))
same(list(coda::mcpar(s[[2]]), m$iter()), list(c(1013, 1016, 3), 1016L))
same(unname(s[[1]][2, -4]), c(21, 22, 3, 4, 3))
same(coda::varnames(coda.samples(m, "b", 1, na.rm = FALSE)), c("b[1]", "b[2]", "b[3]"))
a <- jags.samples(m, c("M", "b[3]"), 3)
same(dim(a$M), c(2L, 2L, iteration = 3L, chain = 2L))
same(attr(a$M, "iterations"), c(start = 1018, end = 1020, thin = 1))
same(c(summary(a$M, mean)$stat), c(11, 12, 21, 22))
same(coda::varnames(as.mcmc.list(a$M)), c("M[1,1]", "M[2,1]", "M[1,2]", "M[2,2]"))
a <- jags.samples(m, rep("b", 3), 10000, type = c("trace", "mean", "variance"))
same(dim(a$mean$b), c(3L, chain = 2L))
stopifnot(all.equal(a$mean$b[2, 2], mean(a$trace$b[2, , 2])), is.na(a$trace$b[1, , ]))
near(a$mean$b[2, ], digamma(10) - log(2), 0.02)
near(a$variance$b[2, ], trigamma(10), 0.01)
same(names(jags.samples(m, "one", 1, force.list = TRUE)), "trace")

# Deviance
raises(coda.samples(m, c("deviance", "b"), 1), "Variable deviance not found")
dic <- dic.samples(m, 10000)
same(names(dic$penalty), c("y[1]", "y[3]"))
near(unclass(dic$penalty), 0.5, 0.05)
near(sum(dic$deviance), mean(unlist(coda.samples(m, "deviance", 10000))), 0.1)
near(unclass(dic - dic)[c("y[1]", "y[3]")], 0, 1e-9)
same(unname(dim(jags.samples(m, "pD", 3)$pD)), c(1L, 3L))

# Adaptation counts only where JAGS has something to tune
normal <- "model { y ~ dnorm(m, 1)  m ~ dnorm(0, 1) }"
same(model(normal, list(y = 1))$iter(), 0L)
fresh <- model(text, data, n.adapt = 0)
stopifnot(!adapt(fresh, 0), adapt(fresh, 200, end.adaptation = TRUE), adapt(fresh, 5), fresh$iter() == 200)

# Initial values and seeds
starts <- model(normal, list2env(list(y = 1, other = 2)), function(chain) list(m = chain), 2, 0)
same(starts$state(), list(list(m = 1), list(m = 2)))
first_draw <- function(inits) c(coda.samples(model(normal, list(y = 1), inits), "m", 1)[[1]])
same(first_draw(seeded(1)), first_draw(seeded(1)))
load.module("lecuyer", quiet = TRUE)
others <- c(list(seeded(1), seeded(2), seeded(1, "base::Super-Duper")), parallel.seeds("lecuyer::RngStream", 2))
stopifnot(!anyDuplicated(sapply(others, first_draw)))
set.seed(1)
before <- .Random.seed
invisible(first_draw(NULL))
same(.Random.seed, before)

# Poor draws get a warning, but not one that a package would take for a failure
poor <- function() coda.samples(model(normal, list(y = 1), seeded(1)), "m", 20)
same(tryCatch(poor(), minibugs_warning = class), c("minibugs_warning", "warning", "condition"))
same(class(tryCatch(poor(), warning = identity)), "mcmc.list")

# Saving
copy <- unserialize(serialize(m, NULL))
same(copy$state(), m$state())
raises(update(copy, 1), "JAGS model must be recompiled")
invisible(capture.output(copy$recompile()))
same(coda::niter(coda.samples(copy, "b", 2)), 2L)

# The words that programs search for
raises(model(normal, list(y = 1, z = 2)), "Unused variable \"z\" in data")
raises(model(normal, list(y = 1), list(y = 1)), "Cannot overwrite value of observed node")
raises(model(normal, list(y = 1), list(m = 1:2)), "Dimension mismatch in values supplied for m")
raises(model(normal, list(y = 1), list(list(m = 1)), 2), "Length mismatch")
raises(model("model { y ~ dnorm(0, 1)"), "syntax error on line")
raises(model("model { y ~ dnorm(m, 1) }"), "Unknown variable m")
raises(model("model { y ~ dfoo(1) }"), "Unknown distribution: dfoo")
raises(model("model { y <- foo(1) }"), "Unknown function: foo")
raises(model("model { y ~ dexp(1)  y ~ dexp(1) }"), "Attempt to redefine node y")
raises(model("model { y[2] ~ dexp(1) }", list(y = 1)), "Index out of range")
raises(model("model { a <- b  b <- a }"), "directed cycle")
raises(model("model { y ~ dunif(0, m)  m ~ dunif(0, 1) }", list(y = 2)), "Node inconsistent with parents")
raises(model("model { y ~ dnorm(0, m)  m ~ dunif(-2, -1) }", list(y = 2)), "Invalid parent values")
raises(coda.samples(m, "absent", 1), "Failed to set trace monitor for absent")
raises(briefly(coda.samples(m, "absent", 1)), "No valid monitors set")

# Modules, factories and files
load.module("glm", quiet = TRUE)
invisible(set.factory("glm::Generic", "sampler", FALSE))
same(with(list.factories("sampler"), factory[!status]), "glm::Generic")
unload.module("glm", quiet = TRUE)
same(list.modules(), c("basemod", "bugs", "dic", "lecuyer"))
path <- tempfile()
writeLines("x <- structure(c(1, 2, 3, 4), .Dim = c(2, 2))", path)
same(read.jagsdata(path), list(x = matrix(c(1, 2, 3, 4), 2)))
writeLines("list(x = structure(.Data = c(1, 2, 3, 4), .Dim = c(2, 2)))", path)
same(read.bugsdata(path), list(x = matrix(c(1, 3, 2, 4), 2)))
stopifnot(jags.version() >= "4.3")
