# What makes this package pass for rjags among those that are built on it.

settings <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  settings$modules <- c("basemod", "bugs")
  # No module is ever read from the folder, but packages insist that there is one.
  defaults <- list(jags.pb = "text", jags.moddir = file.path(libname, pkgname))
  options(defaults[!names(defaults) %in% names(options())])
  lend_library_to_workers(libname)
}

.onAttach <- function(libname, pkgname) {
  packageStartupMessage(
    "This rjags is a stand-in: models are run by minibugs, and not by JAGS.\n",
    "To remove it: remove.packages(\"rjags\", lib = ", encodeString(libname, quote = "\""), ")"
  )
}

# The workers of a socket cluster are new R processes, which do not inherit .libPaths(), and would
# load the real rjags or none.
lend_library_to_workers <- function(library) {
  listed <- function(name) strsplit(Sys.getenv(name), .Platform$path.sep, fixed = TRUE)[[1]]
  usual <- c(listed("R_LIBS"), listed("R_LIBS_USER"), .Library.site, .Library)
  first <- usual[dir.exists(file.path(usual, "rjags"))][1]
  if (is.na(first) || normalizePath(first) != normalizePath(library)) {
    Sys.setenv(R_LIBS = paste(c(library, listed("R_LIBS")), collapse = .Platform$path.sep))
  }
}

# R2jags and others copy update.jags out of rjags when they are installed. A copy of the real one
# calls compiled code that is not here, so ours takes its place, in memory only.
renew_copies_of_update <- function() {
  for (user in lapply(setdiff(getNamespaceUsers("rjags"), settings$renewed), asNamespace)) {
    for (name in grep("update.jags", names(user), fixed = TRUE, value = TRUE)) {
      if (identical(environment(user[[name]]), environment(update.jags))) {
        base::unlockBinding(name, user)
        assign(name, update.jags, envir = user)
        lockBinding(name, user)
      }
    }
    settings$renewed <- c(settings$renewed, getNamespaceName(user))
  }
}

jags.version <- function() package_version("4.3.2")

read.jagsdata <- function(file) .call_python(NULL, "data_in", list(path.expand(file), "column"))

read.bugsdata <- function(file) .call_python(NULL, "data_in", list(path.expand(file), "row"))

read.data <- function(file, format = c("jags", "bugs")) {
  .Deprecated("read.jagsdata", package = "rjags")
  switch(match.arg(format), jags = read.jagsdata(file), bugs = read.bugsdata(file))
}
