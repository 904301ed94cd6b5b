\name{rjags}
\alias{rjags}
\alias{rjags-package}
\alias{jags.model}
\alias{adapt}
\alias{update.jags}
\alias{coef.jags}
\alias{variable.names.jags}
\alias{list.samplers}
\alias{jags.samples}
\alias{coda.samples}
\alias{dic.samples}
\alias{diffdic}
\alias{load.module}
\alias{unload.module}
\alias{list.modules}
\alias{list.factories}
\alias{set.factory}
\alias{parallel.seeds}
\alias{read.jagsdata}
\alias{read.bugsdata}
\alias{read.data}
\alias{jags.version}
\alias{LINE}
\title{A Stand-In for rjags}
\description{
These functions take the arguments that the manual of rjags describes, and give results with the same
shapes, names and iteration numbers. The models are run by minibugs.
}
\details{
Iterations are a ceiling on work: the chains always get a whole warm-up, and then make no more
sweeps than leave the draws practically independent. Draws that cannot be trusted get a warning of
class \code{minibugs_warning}. Modules and factories have no effect on the samplers.

\code{remove.packages("rjags")} removes the stand-in.
}
\examples{
data(LINE)
LINE$recompile()
summary(coda.samples(LINE, c("alpha", "beta"), n.iter = 1000))
}
