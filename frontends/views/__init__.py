"""Results, explanations, rules, verdicts and e-graphs as HTML, for notebooks and for `congrue opt --report`."""
