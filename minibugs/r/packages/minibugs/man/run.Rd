\name{run}
\alias{run}
\alias{extend}
\alias{load_fit}
\alias{draws}
\alias{summary.minibugs_fit}
\alias{predict.minibugs_fit}
\alias{plot.minibugs_fit}
\title{The Posterior of a Model}
\description{
\code{run} is exact where a closed form is proven, and elsewhere samples until the chains converge.
Notes are messages, reasons not to trust the draws are warnings, and an interrupt keeps the draws so
far. The conditions have the classes \code{minibugs_note}, \code{minibugs_warning} and
\code{minibugs_error}.
}
\usage{
run(model, data = NULL, ..., seed = NULL, progress = interactive())
extend(fit, draws = NULL)
load_fit(path)
draws(fit, node)
\method{summary}{minibugs_fit}(object, monitor = NULL, quantiles = NULL, hdi = NULL, ...)
\method{predict}{minibugs_fit}(object, newdata = NULL, ..., seed = NULL)
\method{plot}{minibugs_fit}(x, nodes = NULL, kind = NULL, ..., path = NULL)
}
\arguments{
\item{model}{a path, the model's text, a connection, or a function whose body is the model.}
\item{data}{a named list, a data frame, an environment or a path, or a list of those.}
\item{\dots}{for \code{run}, the options of \code{minibugs run}, such as \code{monitor},
  \code{inits}, \code{chains}, \code{burnin}, \code{draws}, \code{thin}, \code{prob} and
  \code{max_time}. For \code{predict} and \code{plot}, the options of the Python methods.}
\item{seed}{by default one from R's generator, so that \code{set.seed} makes a run repeatable.}
\item{progress}{whether to show a progress bar.}
\item{fit, object, x}{a fit.}
\item{monitor}{other nodes or expressions to summarise, from the same draws.}
\item{quantiles, hdi}{other quantiles, or the probability of a highest-density interval.}
\item{newdata}{new covariates. Without them, the observations are replicated.}
\item{draws}{more sweeps of each chain. By default, as many as converging takes.}
\item{node}{any node of the model, monitored or not, or an expression.}
\item{nodes}{those to plot. By default, all that are monitored.}
\item{kind}{one of the kinds of plot of minibugs, such as \code{"forest"}, which need matplotlib.
  By default R draws traces and histograms.}
\item{path}{a file that \code{fit$save(path)} wrote, or a PNG, SVG or PDF file to draw in.}
}
\value{
A fit, with methods for \code{print}, \code{summary}, \code{coef}, \code{as.array},
\code{as.matrix}, \code{as.data.frame}, \code{coda::as.mcmc.list} and \code{posterior::as_draws}.
\code{$} gives any attribute or method of the Python result. It can be kept with \code{saveRDS}.

\code{draws} gives an array of iteration, chain and the node's own dimensions.
}
\examples{
coin <- function() {
  heads ~ dbin(theta, 10)
  theta ~ dbeta(1, 1)
}
fit <- run(coin, list(heads = 7))
fit
mean(draws(fit, "theta") > 0.5)
}
