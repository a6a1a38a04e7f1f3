"""Has one instance read a prompt for another, and carries the cache from rank to rank."""
