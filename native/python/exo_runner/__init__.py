"""One rank of one model: the process that an exo node starts and speaks to over a pipe."""
