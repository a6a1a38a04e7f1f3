package bandwidth

func preferHugePages([]byte) {}
