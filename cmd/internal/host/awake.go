package host

func (h *Host) stayAwake(bool) {}
