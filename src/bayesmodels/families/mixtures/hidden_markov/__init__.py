"""Hidden Markov models: the component of each row follows a Markov chain."""
