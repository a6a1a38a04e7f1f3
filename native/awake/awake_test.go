package awake

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

func TestOneProcessCoversABurstAndEndsWithItOrWithTheNode(t *testing.T) {
	record := filepath.Join(t.TempDir(), "pids")
	keeper := New(slog.New(slog.DiscardHandler))
	keeper.command, keeper.linger = []string{"sh", "-c", `echo $$ >> "$0"; exec sleep 60`, record}, 300*time.Millisecond
	await := func(started, alive int) {
		t.Helper()
		for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(5 * time.Millisecond) {
			text, _ := os.ReadFile(record)
			pids, living := strings.Fields(string(text)), 0
			for _, word := range pids {
				if pid, _ := strconv.Atoi(word); syscall.Kill(pid, 0) == nil {
					living++
				}
			}
			if len(pids) == started && living == alive {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("%d started and %d live, want %d and %d", len(pids), living, started, alive)
			}
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { keeper.Run(ctx) })

	keeper.Set(true)
	await(1, 1)
	for i := range 101 {
		keeper.Set(i%2 == 1)
	}
	await(1, 0)
	keeper.Set(true)
	await(2, 1)
	cancel()
	running.Wait()
	await(2, 0)
}
