//go:build clients

package chaos

import (
	"strings"
	"testing"

	"exo/chaos/internal/rig"
)

func TestAQuantizedCopyIsServedAtOnceAndByAPeer(t *testing.T) {
	skipUnlessMLX(t)
	const copied = "local/SmolLM2-135M-Instruct-8bit"
	c := rig.OnLoopback(t)
	maker := c.Start("maker", rig.Args("--no-worker"))
	c.Start("worker")
	c.Settle()
	if said := maker.MustExo("quantize", "SmolLM2-135M-Instruct", "--bits", "8"); !strings.HasPrefix(said, copied+" is on disk, with 136") {
		t.Errorf("it says %q", said)
	}
	chat := rig.Counting(12)
	want := maker.Ask(chat)
	chat.Model = copied
	rig.Check(t, maker.Ask(chat).Differs(want))

	for complaint, args := range map[string][]string{
		"already: ": {rig.Model, "--bits", "8"}, "quantized already": {copied}, "--bits must be": {rig.Model, "--bits", "7"},
	} {
		if _, said, err := maker.Exo(append([]string{"quantize"}, args...)...); err == nil || !strings.Contains(said, complaint) {
			t.Errorf("%v gives %q (%v)", args, said, err)
		}
	}
}
