package rig

import "os/exec"

// Whisper is the speech model of the tests.
const Whisper = "openai/whisper-tiny"

// Story takes about 38 s to say, which is more than one of Whisper's windows.
const Story = "Every morning the old man walked down to the river. He looked at the water and counted the boats. " +
	"Then he went home and made a cup of coffee. In the afternoon his daughter came to visit with her two children. " +
	"They played in the garden until the sun went down. After dinner he told them a story about a king who lived on a mountain. " +
	"The children listened and then they went to sleep. The next day it was raining, so everyone stayed in the house. " +
	"They read books and listened to music. At the end of the week the family took the train back to the city."

// Speak has eSpeak NG write a WAV file of a text.
func Speak(t T, text, file string) {
	t.Helper()
	if _, err := exec.LookPath("espeak-ng"); err != nil {
		t.Fatalf("synthesizing speech needs espeak-ng: %v", err)
	}
	run(t, "espeak-ng", "-v", "en-us", "-s", "140", "-w", file, text)
}
