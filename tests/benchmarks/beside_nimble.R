# NIMBLE's side of beside_nimble.py: Rscript beside_nimble.R MODEL DRAWS MONITORS...
suppressMessages(library(nimble))
nimbleOptions(verbose = FALSE, MCMCprogressBar = FALSE)
arguments <- commandArgs(TRUE)
draws <- as.integer(arguments[2])
monitors <- arguments[-(1:2)]

read_dump <- function(path) {
  values <- new.env()
  sys.source(path, values)
  as.list(values)
}
given <- read_dump("data.R")
inits <- read_dump("inits.R")
cpu <- function() sum(proc.time()[c("user.self", "sys.self", "user.child", "sys.child")])

# One node for each animal's record, which costs nothing if the animal is absent, and no logarithm
# at a trap that missed it. Beyond 6 sigma the chance of capture, under 2e-8 of p0, is neglected.
dcaptures <- nimbleFunction(run = function(x = double(1), s = double(1), traps = double(2),
                                           p0 = double(0), sigma = double(0), z = double(0),
                                           seen = double(0), log = integer(0, default = 0)) {
  returnType(double(0))
  if (z == 0) {
    if (seen > 0) return(-Inf)
    return(0)
  }
  rate <- 0.5 / (sigma * sigma)
  total <- 0
  missed <- 1
  for (j in 1:length(x)) {
    dx <- s[1] - traps[j, 1]
    dy <- s[2] - traps[j, 2]
    decay <- rate * (dx * dx + dy * dy)
    if (x[j] > 0) {
      p <- p0 * exp(-decay)
      total <- total + x[j] * log(p) + (6 - x[j]) * log(1 - p)
    } else if (decay < 18) {
      missed <- missed * (1 - p0 * exp(-decay))
    }
  }
  return(total + 6 * log(missed))
})

replace_samplers <- function(conf, groups, type, ...) {
  for (nodes in groups) {
    conf$removeSamplers(nodes)
    conf$addSampler(nodes, type, control = list(...), silent = TRUE)
  }
}

spatial_recapture <- function() {
  code <- nimbleCode({
    for (i in 1:200) {
      z[i] ~ dbern(psi)
      for (k in 1:2) s[i, k] ~ dunif(0, 12)
      y[i, 1:64] ~ dcaptures(s[i, 1:2], traps[1:64, 1:2], p0, sigma, z[i], seen[i])
    }
    psi ~ dbeta(1, 1)
    p0 ~ dunif(0, 1)
    sigma ~ dunif(0, 3)
    N <- sum(z[1:200])
  })
  model <- nimbleModel(code, list(seen = rowSums(given$y)), given, inits)
  centres <- function(conf) {
    replace_samplers(conf, sprintf("s[%d, 1:2]", 1:200), "RW_block", adaptScaleOnly = TRUE)
  }
  list(model = model, configurations = list(
    "scalar walks" = identity,
    "blocked centres" = centres,
    "blocked centres and AF_slice" = function(conf) {
      centres(conf)
      replace_samplers(conf, list(c("p0", "sigma")), "AF_slice")
    }
  ))
}

# The m-arrays are pooled over years of release, since the rates are constant: the number of birds
# next seen after each gap, and of those never seen in each number of years, is sufficient.
dpooled <- nimbleFunction(run = function(x = double(2), first = double(0), later = double(0),
                                         p = double(0), log = integer(0, default = 0)) {
  returnType(double(0))
  total <- 0
  chance <- first * p
  never <- 1
  for (gap in 1:19) {
    never <- never - chance
    total <- total + x[1, gap] * log(chance) + x[2, gap] * log(never)
    chance <- chance * later * (1 - p)
  }
  return(total)
})

integrated_population <- function() {
  code <- nimbleCode({
    young[1] ~ dpois(45)
    old[1] ~ dpois(55)
    for (t in 1:19) {
      young[t + 1] ~ dpois(phi[1] * f * N[t])
      old[t + 1] ~ dbin(phi[2], N[t])
      daughters[t] ~ dpois(10 * f)
    }
    for (t in 1:20) {
      N[t] <- young[t] + old[t]
      count[t] ~ dnorm(N[t], sd = sigma)
    }
    for (a in 1:2) {
      phi[a] ~ dunif(0, 1)
      pooled[a, 1:2, 1:19] ~ dpooled(phi[a], phi[2], p)
    }
    f ~ dunif(0, 5)
    p ~ dunif(0, 1)
    sigma ~ dunif(1, 50)
    growth <- pow(N[20] / N[1], 1 / 19)
  })
  pooled <- array(0, c(2, 2, 19))
  for (a in 1:2) {
    pooled[a, 1, ] <- tapply(given$m[a, , 1:19], given$gap, sum)
    pooled[a, 2, ] <- rev(given$m[a, , 20])
  }
  data <- c(given[c("count", "daughters")], list(pooled = pooled))
  rates <- list(c("phi[1]", "phi[2]", "f", "p"))
  list(model = nimbleModel(code, data = data, inits = inits), configurations = list(
    "default samplers" = identity,
    "RW_block of rates" = function(conf) replace_samplers(conf, rates, "RW_block", tries = 4),
    "AF_slice of rates" = function(conf) replace_samplers(conf, rates, "AF_slice")
  ))
}

registerDistributions(c("dcaptures", "dpooled"))
began <- cpu()
problem <- get(arguments[1])()
compiled_model <- compileNimble(problem$model)
building <- cpu() - began
for (title in names(problem$configurations)) {
  began <- cpu()
  conf <- configureMCMC(problem$model, monitors = monitors, print = FALSE)
  problem$configurations[[title]](conf)
  mcmc <- compileNimble(buildMCMC(conf), project = problem$model, resetFunctions = TRUE)
  compiled <- cpu()
  found <- runMCMC(mcmc, draws * 6 / 5, draws / 5, inits = inits, setSeed = 1)
  seconds <- c(cpu() - compiled, cpu() - began + building)
  write.table(found, title, quote = FALSE, row.names = FALSE)
  write(paste(c(title, seconds), collapse = "\t"), "seconds", append = TRUE)
}
