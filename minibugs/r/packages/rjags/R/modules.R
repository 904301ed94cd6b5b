# Modules and factories are only kept account of: minibugs has everything built in, and chooses its
# own updates. Two change what JAGS does, and so do here: dic gives its monitors, and glm spares
# some models their adaptation.

FACTORIES <- list(
  basemod = list(
    sampler = c("base::Finite", "base::Slice"),
    monitor = c("base::Variance", "base::Mean", "base::Trace"),
    rng = "base::BaseRNG"
  ),
  bugs = list(sampler = paste0("bugs::", c(
    "BinomSlice", "RW1", "Censored", "Sum", "DSum", "Conjugate", "Dirichlet", "MNormal"
  ))),
  dic = list(monitor = paste0("dic::", c("WAIC", "PDTrace", "PD", "Deviance"))),
  glm = list(sampler = paste0("glm::", c("Holmes-Held", "Generic", "ScaledWishart", "ScaledGamma"))),
  mix = list(sampler = paste0("mix::", c("LDA", "DirichletCat", "TemperedMix"))),
  lecuyer = list(rng = "lecuyer::RngStream")
)

# How many numbers the state of each generator has.
GENERATORS <- list(
  "base::BaseRNG" = c(
    "base::Wichmann-Hill" = 3, "base::Marsaglia-Multicarry" = 2, "base::Super-Duper" = 2,
    "base::Mersenne-Twister" = 625
  ),
  "lecuyer::RngStream" = c("lecuyer::RngStream" = 6)
)

require_name <- function(name) {
  if (!is.character(name) || length(name) != 1) {
    stop("invalid name", call. = FALSE)
  }
}

list.modules <- function() settings$modules

# Any name is taken. If minibugs lacks a distribution of that module, the model says so.
load.module <- function(name, path, quiet = FALSE) {
  require_name(name)
  if (!name %in% settings$modules) {
    settings$modules <- c(settings$modules, name)
    settings$inactive <- setdiff(settings$inactive, unlist(FACTORIES[[name]]))
    if (!quiet) message("module ", name, " loaded")
  }
  invisible()
}

unload.module <- function(name, quiet = FALSE) {
  require_name(name)
  if (!name %in% settings$modules) {
    warning("module ", name, " not loaded")
  } else if (!quiet) {
    cat("Module", name, "unloaded\n")
  }
  settings$modules <- setdiff(settings$modules, name)
  invisible()
}

list.factories <- function(type) {
  type <- match.arg(type, c("sampler", "monitor", "rng"))
  names <- as.character(unlist(lapply(FACTORIES[rev(settings$modules)], `[[`, type)))
  data.frame(factory = names, status = !names %in% settings$inactive)
}

set.factory <- function(name, type, state) {
  require_name(name)
  match.arg(type, c("sampler", "monitor", "rng"))
  settings$inactive <- c(setdiff(settings$inactive, name), if (isFALSE(as.logical(state))) name)
  NULL
}

parallel.seeds <- function(factory, nchain) {
  require_name(factory)
  if (!factory %in% list.factories("rng")$factory) {
    stop("RNG factory not found: ", factory)
  }
  lengths <- GENERATORS[[factory]]
  lapply(rep_len(names(lengths), nchain), function(name) {
    state <- .call_python(NULL, "fresh_generator_state", list(name))
    list(.RNG.name = name, .RNG.state = as.integer(state))
  })
}
