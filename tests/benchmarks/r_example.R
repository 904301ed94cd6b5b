# Runs a package's documented example, and notes what each call of rjags gave it.
# Arguments: the package, the help topic, and a CSV file for the notes.
arguments <- commandArgs(trailingOnly = TRUE)
found <- list()

batch_means <- function(chain) {
  batch <- ceiling(20 * seq_len(nrow(chain)) / nrow(chain))
  rowsum(unclass(chain), batch) / as.vector(table(batch))
}

note <- function(chains, model) {
  if (!coda::is.mcmc.list(chains) || coda::niter(chains) < 100) {
    return()
  }
  kept <- unique(round(seq(1, coda::nvar(chains), length.out = 40)))
  some <- lapply(chains, function(chain) chain[, kept, drop = FALSE])
  batches <- do.call(rbind, lapply(some, batch_means))
  data <- unlist(model$data(), use.names = FALSE)
  found[[length(found) + 1]] <<- data.frame(
    call = length(found) + 1, data = signif(sum(data * sqrt(seq_along(data)), na.rm = TRUE), 8),
    layout = paste(c(length(chains), coda::nvar(chains), coda::mcpar(chains[[1]])), collapse = " "),
    name = colnames(batches), mean = colMeans(batches),
    sd = apply(do.call(rbind, some), 2, sd), error = apply(batches, 2, sd) / sqrt(nrow(batches))
  )
}

# runjags calls jags.samples. So does the real coda.samples, whose draws are noted already.
note_arrays <- function(arrays, model) {
  is_inner <- any(vapply(seq_len(sys.nframe()), function(k) identical(sys.function(k), rjags::coda.samples), NA))
  is_trace <- function(x) all(c("iteration", "chain") %in% names(dim(x))) && !anyNA(x)
  for (array in if (!is_inner) Filter(is_trace, arrays)) {
    note(coda::as.mcmc.list(array), model)
  }
}

rjags <- loadNamespace("rjags")
trace("coda.samples", exit = quote(note(returnValue(), model)), where = rjags, print = FALSE)
trace("jags.samples", exit = quote(note_arrays(returnValue(), model)), where = rjags, print = FALSE)
library(arguments[1], character.only = TRUE)
pdf(NULL)
set.seed(1)
options(warn = 1)
reg.finalizer(globalenv(), onexit = TRUE, function(...) {
  write.csv(do.call(rbind, found), arguments[3], row.names = FALSE)
})
vignette <- function(...) NULL
# The last library comes first, so that the examples of rjags are those of the real one.
lines <- example(
  arguments[2], arguments[1], rev(.libPaths()),
  character.only = TRUE, give.lines = TRUE, run.dontrun = TRUE, run.donttest = TRUE
)
source(exprs = parse(text = lines), echo = TRUE)
