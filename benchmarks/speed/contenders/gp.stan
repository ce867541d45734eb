data {
  int n, d;
  array[n] vector[d] X;
  vector[n] y;
  int gp, poisson;
  real jitter;
  // The centre and sd of each prior.
  vector[2] on_lengthscale, on_amplitude, on_sigma, on_mean;
}
transformed data {
  array[gp ? 0 : n] int counts;
  if (!gp) counts = to_int(to_array_1d(y));
}
parameters {
  array[d] real<lower=0> lengthscale;
  real<lower=0> amplitude;
  array[gp] real<lower=0> sigma;
  real mean;
  vector[gp ? 0 : n] white;
}
model {
  matrix[n, n] root = cholesky_decompose(add_diag(
    gp_matern52_cov(X, amplitude, lengthscale), gp ? square(sigma[1]) : jitter * square(amplitude)
  ));
  lengthscale ~ lognormal(on_lengthscale[1], on_lengthscale[2]);
  amplitude ~ lognormal(on_amplitude[1], on_amplitude[2]);
  sigma ~ lognormal(on_sigma[1], on_sigma[2]);
  mean ~ normal(on_mean[1], on_mean[2]);
  white ~ std_normal();
  if (gp) y ~ multi_normal_cholesky(rep_vector(mean, n), root);
  else if (poisson) counts ~ poisson_log(mean + root * white);
  else counts ~ bernoulli_logit(mean + root * white);
}
