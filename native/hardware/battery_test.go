package hardware

import (
	"strings"
	"testing"
	"testing/fstest"
)

func TestOnlyAnUnpluggedComputersOwnBatteryCounts(t *testing.T) {
	const laptop = "BAT0/type=Battery AC/type=Mains "
	for files, want := range map[string]bool{
		"": false,
		laptop + "BAT0/status=Discharging AC/online=0":                   true,
		laptop + "BAT0/status=Discharging AC/online=1":                   false,
		laptop + "BAT0/status=Full AC/online=1":                          false,
		"mouse/type=Battery mouse/scope=Device mouse/status=Discharging": false,
	} {
		root := fstest.MapFS{}
		for file := range strings.FieldsSeq(files) {
			name, content, _ := strings.Cut(file, "=")
			root["sys/class/power_supply/"+name] = &fstest.MapFile{Data: []byte(content + "\n")}
		}
		if onBattery(root) != want {
			t.Errorf("%s: want %t", files, want)
		}
	}
}

func TestReservedMemoryIsNotAvailable(t *testing.T) {
	for reserve, some := range map[int64]bool{0: true, 1 << 50: false} {
		memory, err := New(Config{Reserve: reserve}).Memory(Held{})
		if err != nil || memory.Total == 0 || memory.Available < 0 || (memory.Available > 0) != some {
			t.Errorf("with %d reserved: %+v, %v", reserve, memory, err)
		}
	}
}
