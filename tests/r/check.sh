#!/usr/bin/env bash
# R CMD check of both R packages, which must find nothing to note. pytest runs their tests.
set -euo pipefail
packages=$(cd "$(dirname "$0")/../../minibugs/r/packages" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
python -m minibugs install-r --library library

# An empty repository keeps the check off the network.
mkdir -p repository/src/contrib && touch repository/src/contrib/PACKAGES
echo "options(repos = c(CRAN = 'file://$scratch/repository'))" > profile.R
MINIBUGS_PYTHON=$(command -v python)
export MINIBUGS_PYTHON R_PROFILE_USER=$scratch/profile.R R_LIBS=$scratch/library
export _R_CHECK_FORCE_SUGGESTS_=false

for package in minibugs rjags; do
  R CMD build "$packages/$package"
  R CMD check --no-manual --no-tests "$package"_*.tar.gz
  grep -x "Status: OK" "$package.Rcheck/00check.log"
done
