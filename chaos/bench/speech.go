package main

import (
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"time"

	"exo/chaos/internal/figures"
	"exo/chaos/internal/rig"
)

func measureSpeech(b *bench) {
	rig.Fetch(b, rig.Whisper)
	n := rig.OnLoopback(b).Start("a")
	sentence, _, _ := strings.Cut(rig.Story, ".")
	for _, speech := range [][2]string{{"one sentence", sentence}, {"a story", rig.Story}} {
		file := filepath.Join(b.TempDir(), "speech.wav")
		rig.Speak(b, speech[1], file)
		wav, err := os.ReadFile(file)
		rig.Check(b, err)
		const bytesPerSecondAt, headerBytes = 28, 44
		seconds := float64(len(wav)-headerBytes) / float64(binary.LittleEndian.Uint32(wav[bytesPerSecondAt:]))
		transcribe := func() float64 {
			began := time.Now()
			text, err := n.API.Transcribe(context.Background(), rig.Whisper, wav, nil)
			if err != nil || !strings.Contains(text, "river") {
				b.Fatalf("the transcript is %q (%v)", text, err)
			}
			return time.Since(began).Seconds()
		}
		transcribe() // It loads the model.
		awaitRest(n)
		b.noteKernels(n)
		b.repeat(func() {
			b.record(figures.Figure{Name: "whisper-tiny on " + speech[0] + ", against real time", Unit: "×", Target: figures.AtLeast(1)}, seconds/transcribe())
		})
	}
}
