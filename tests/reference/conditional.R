# Rscript tests/reference/conditional.R > tests/reference/conditional.json
suppressMessages({library(survival); library(jsonlite)})
exact <- coxph.control(eps = 1e-11, iter.max = 100)
fits <- list(
  matched = clogit(case ~ spontaneous + induced + strata(stratum), infert, control = exact),
  pooled = clogit(case ~ factor(spontaneous) + induced * parity + strata(pooled.stratum), infert, control = exact),
  large = clogit(case ~ spontaneous + offset(0.5 * induced) + strata(education), infert, control = exact),
  two = clogit(low ~ lwt + ht + strata(race, smoke), MASS::birthwt, control = exact),
  panel = clogit(y == "y" ~ week + hilo + strata(ID), MASS::bacteria, control = exact)
)
cat(toJSON(lapply(fits, function(fit) list(
  coef = unname(coef(fit)), se = unname(ifelse(is.na(coef(fit)), NA, sqrt(diag(vcov(fit))))),
  loglik = fit$loglik, aic = AIC(fit)
)), digits = NA, na = "null", pretty = TRUE))
