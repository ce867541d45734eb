# Rscript lme4.R table.csv formula family factors: prints the CPU seconds and the seconds of a fit.
suppressMessages(library(lme4))
given <- commandArgs(trailingOnly = TRUE)
table <- read.csv(given[1], stringsAsFactors = TRUE)
for (name in given[-(1:3)]) table[[name]] <- factor(table[[name]])
fit <- function(rows) {
  if (given[3] == "gaussian") lmer(as.formula(given[2]), rows)
  else glmer(as.formula(given[2]), rows, family = given[3])
}
invisible(suppressMessages(lmer(Yield ~ (1 | Batch), Dyestuff)))
time <- system.time(suppressWarnings(fit(table)))
cat(time[["user.self"]] + time[["sys.self"]], time[["elapsed"]])
