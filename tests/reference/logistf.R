# Writes logistf.json: penalised profile intervals and likelihood ratio tests. Run from this folder.
library(logistf)
births <- transform(MASS::birthwt, w = 1 + seq_along(low) %% 3, heavy = as.numeric(lwt > 130))
tight <- logistf.control(maxit = 1000, lconv = 1e-12, gconv = 1e-10, xconv = 1e-10)
profile <- logistpl.control(maxit = 5000, lconv = 1e-11, xconv = 1e-10)
figures <- function(formula) {
  m <- logistf(formula, births, control = tight, plcontrol = profile)
  list(formula = deparse1(formula), lower = unname(m$ci.lower), upper = unname(m$ci.upper),
       p_value = unname(m$prob), drop1 = I(unname(drop1(m, control = tight)[, 1])))
}
formulas <- c(low ~ age + lwt + smoke, low ~ age + factor(ftv) + ht, heavy ~ I(lwt > 140) + age)
jsonlite::write_json(lapply(formulas, figures), "logistf.json", digits = I(11), auto_unbox = TRUE)
