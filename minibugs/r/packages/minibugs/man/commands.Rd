\name{commands}
\alias{check}
\alias{mle}
\alias{explain}
\alias{compare}
\alias{evidence}
\alias{learn}
\alias{query}
\alias{invoke}
\alias{jags_path}
\title{The Other Commands}
\description{
Each is the command of its name. \code{invoke} calls any public function of the Python package.
\code{jags_path} is the path of a program that runs JAGS scripts, as runjags takes it.
}
\usage{
check(model, data = NULL, ...)
mle(model, data = NULL, ...)
explain(model, data = NULL, ...)
compare(model, data = NULL, ..., seed = NULL)
evidence(..., data = NULL, method = "auto", seed = NULL, max_time = NULL,
  options = list())
learn(network, data, ..., seed = NULL)
query(network, target = NULL, given = NULL, seed = NULL)
invoke(name, ...)
jags_path()
}
\arguments{
\item{model, data, seed}{as for \code{\link{run}}.}
\item{\dots}{the options of the command. For \code{evidence}, the models or fits, which may be named.}
\item{method, max_time, options}{the options of \code{evidence}, and a list of any others.}
\item{network}{the path of a Bayes net, or a result of \code{learn}.}
\item{target}{the nodes that are asked about.}
\item{given}{the states that are known, by the names of their nodes.}
\item{name}{the name of a function.}
}
\value{
A result that prints as on the command line. Its items are those of the command's JSON, and \code{$}
also gives any attribute or method of the Python object.
}
\examples{
mle("model { y ~ dpois(rate)  rate ~ dgamma(1, 1) }", list(y = 3))
}
