# Run one model in JAGS, and write the draws for run.py. With GLM set to 0, the glm module is not loaded.
#   [GLM=0] Rscript jags.R MODEL DATA INITS OUT WARMUP DRAWS SECONDS NAME...
# With SECONDS above 0 the chains are thinned, so as to run for about that long, and a fifth more is discarded.
suppressMessages({library(rjags); if (Sys.getenv("GLM") != "0") load.module("glm"); load.module("mix")})
args <- commandArgs(trailingOnly = TRUE)
out <- args[4]; warmup <- as.integer(args[5]); draws <- as.integer(args[6]); seconds <- as.numeric(args[7])
cpu <- function() sum(proc.time()[c("user.self", "sys.self")])

data <- read.jagsdata(args[2])
inits <- if (nzchar(args[3])) read.jagsdata(args[3]) else list()
inits[c(".RNG.name", ".RNG.seed", ".RNG.state")] <- NULL
build <- function(inits) {
  chains <- lapply(1:4, function(seed) c(inits, .RNG.name = "base::Mersenne-Twister", .RNG.seed = seed))
  started <<- cpu()
  suppressWarnings(jags.model(args[1], data, chains, n.chains = 4, n.adapt = 0, quiet = TRUE))
}

# Some examples have starting values that JAGS refuses.
model <- tryCatch(build(inits), error = function(e) build(list()))
compiled <- cpu()
invisible(adapt(model, warmup, end.adaptation = TRUE, progress.bar = "none"))
if (model$iter() < warmup) update(model, warmup - model$iter(), progress.bar = "none")
thin <- max(1, round(seconds / max(cpu() - compiled, 0.002) * warmup / draws))
if (seconds > 0) update(model, thin * draws %/% 5, progress.bar = "none")
samples <- jags.samples(model, args[-(1:7)], n.iter = draws * thin, thin = thin, progress.bar = "none")
finished <- cpu()

# Each array is written in R's order: elements, then draws, then chains.
writeBin(unlist(lapply(samples, as.double), use.names = FALSE), paste0(out, ".bin"))
shapes <- sapply(samples, function(array) paste(dim(array), collapse = ", "))
writeLines(sprintf('{"compile": %f, "sample": %f, "thin": %d, "shapes": {%s}}', compiled - started,
                   finished - compiled, thin, paste0('"', names(samples), '": [', shapes, "]", collapse = ", ")),
           paste0(out, ".json"))
