package hardware

import (
	"errors"
	"slices"
	"testing"

	"github.com/shirou/gopsutil/v4/mem"

	"exo/core/cluster"
	"exo/core/codec"
)

func TestThisMachine(t *testing.T) {
	m := New(Config{Backend: Backend()})
	profile := m.Profile()
	loopback := slices.ContainsFunc(profile.Interfaces, func(i cluster.Interface) bool { return i.IP == "127.0.0.1" })
	if !loopback || slices.Contains([]string{profile.Name, profile.Machine, profile.Chip, profile.OSVersion}, "") {
		t.Errorf("profile %+v", profile)
	}
	if !codec.Equal(profile, m.Profile()) {
		t.Error("the profile changes while the machine does not")
	}
	if memory, err := m.Memory(Held{}); err != nil || memory.Available <= 0 || memory.Available > memory.Total {
		t.Errorf("memory %+v, %v", memory, err)
	}
}

func TestCgroupLimits(t *testing.T) {
	machine := cluster.Memory{Total: 1000, Available: 800}
	for name, test := range map[string]struct {
		files map[string]string
		want  cluster.Memory
	}{
		"no cgroups": {nil, machine},
		"no limit":   {map[string]string{"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": "max\n"}, machine},
		"a parent's limit, less what is not page cache": {map[string]string{
			"proc/self/cgroup":               "0::/a/b\n",
			"sys/fs/cgroup/a/b/memory.max":   "max\n",
			"sys/fs/cgroup/a/memory.max":     "500\n",
			"sys/fs/cgroup/a/memory.current": "400\n",
			"sys/fs/cgroup/a/memory.stat":    "anon 250\ninactive_file 100\nactive_file 50\n",
		}, cluster.Memory{Total: 500, Available: 250}},
		"version 1, in a container that sees only its own group": {map[string]string{
			"proc/self/cgroup":                           "5:cpu:/docker/x\n4:memory:/docker/x\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "300\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "310\n",
		}, cluster.Memory{Total: 300}},
	} {
		if got := withinCgroups(files(test.files), machine); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestAMacsFileCacheIsAvailable(t *testing.T) {
	const page, gib = 16 << 10, 1 << 30
	ram := &mem.VirtualMemoryStat{Total: 64 * gib, Available: 21 * gib}
	for name, test := range map[string]struct{ free, files, purgeable, want int64 }{
		"after a download":            {1, 40, 2, 43},
		"with little cached":          {1, 3, 0, 21},
		"with counts that have moved": {30, 40, 0, 64},
	} {
		sizes := map[string]int64{"vm.page_free_count": test.free, "vm.page_pageable_external_count": test.files, "vm.page_purgeable_count": test.purgeable}
		if got := availableOnMac(ram, page, func(name string) (uint32, error) { return uint32(sizes[name] * gib / page), nil }); got != test.want*gib {
			t.Errorf("%s: %d GiB are available, want %d", name, got/gib, test.want)
		}
	}
	if got := availableOnMac(ram, page, func(string) (uint32, error) { return 0, errors.New("unknown") }); got != 21*gib {
		t.Errorf("without the counts, %d GiB are available", got/gib)
	}
}
