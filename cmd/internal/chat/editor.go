package chat

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"golang.org/x/term"
)

const (
	ctrlC = 0x03
	// eraseAndEnter is Ctrl-E, Ctrl-U and Enter.
	eraseAndEnter        = "\x05\x15\r"
	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	// A paste that is longer than this, or has line breaks, is shown as a placeholder.
	maxShownPaste = 500
	fence         = `"""`
)

var errInterrupted = errors.New("interrupted")

// An editor reads messages, with line editing and history. It filters the keys for [term.Terminal], which
// would treat Ctrl-C as the end of input and each pasted line as a message. chzyer/readline and
// peterh/liner cannot tell a paste from typing at all.
type editor struct {
	io.Writer
	keys     *bufio.Reader
	terminal *term.Terminal
	pending  bytes.Buffer
	// pastes alternates placeholders and their texts.
	pastes      []string
	interrupted bool
}

func newEditor(keys io.Reader, display io.Writer) *editor {
	e := &editor{Writer: display, keys: bufio.NewReader(keys)}
	e.terminal = term.NewTerminal(e, "")
	return e
}

// readFrom keeps the terminal raw only while it reads, so that Ctrl-C is a signal during an answer.
func (e *editor) readFrom(fd int) (string, error) {
	state, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, state) }()
	if columns, rows, err := term.GetSize(fd); err == nil && columns > 0 {
		_ = e.terminal.SetSize(columns, rows)
	}
	e.terminal.SetBracketedPasteMode(true)
	defer e.terminal.SetBracketedPasteMode(false)
	return e.read()
}

func (e *editor) read() (string, error) {
	text, err := e.line(">>> ")
	if rest, fenced := strings.CutPrefix(text, fence); fenced {
		for text = rest; err == nil && !strings.HasSuffix(text, fence); {
			rest, err = e.line("... ")
			text += "\n" + rest
		}
		text = strings.Trim(strings.TrimSuffix(text, fence), "\n")
	}
	if errors.Is(err, io.EOF) {
		fmt.Fprint(e, "\r\n")
	}
	return strings.NewReplacer(e.pastes...).Replace(text), err
}

func (e *editor) line(prompt string) (string, error) {
	e.terminal.SetPrompt(prompt)
	line, err := e.terminal.ReadLine()
	if e.interrupted {
		e.interrupted = false
		return "", errInterrupted
	}
	return line, err
}

// Read gives the terminal one key or one paste at a time.
func (e *editor) Read(p []byte) (int, error) {
	for e.pending.Len() == 0 {
		key, err := e.keys.ReadByte()
		switch {
		case err != nil:
			return 0, err
		case key == ctrlC:
			e.interrupted = true
			e.pending.WriteString(eraseAndEnter)
		case key == '\n': // Enter was pressed during an answer, while the terminal was not raw.
			e.pending.WriteByte('\r')
		case key == pasteStart[0] && e.follows(pasteStart[1:]):
			if err := e.paste(); err != nil {
				return 0, err
			}
		default:
			e.pending.WriteByte(key)
		}
	}
	return e.pending.Read(p)
}

// follows consumes text if it comes next. It stops at the first byte that differs, so it does not block.
func (e *editor) follows(text string) bool {
	for i := range len(text) {
		if next, err := e.keys.Peek(i + 1); err != nil || next[i] != text[i] {
			return false
		}
	}
	_, err := e.keys.Discard(len(text))
	return err == nil
}

func (e *editor) paste() error {
	var pasted []byte
	for !bytes.HasSuffix(pasted, []byte(pasteEnd)) {
		chunk, err := e.keys.ReadBytes('~')
		if err != nil {
			return err
		}
		pasted = append(pasted, chunk...)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimSuffix(string(pasted), pasteEnd))
	if len(text) > maxShownPaste || strings.ContainsFunc(text, unicode.IsControl) {
		size := fmt.Sprintf("%d bytes", len(text))
		if lines := strings.Count(strings.TrimRight(text, "\n"), "\n") + 1; lines > 1 {
			size = fmt.Sprintf("%d lines", lines)
		}
		label := fmt.Sprintf("[paste %d: %s]", len(e.pastes)/2+1, size)
		e.pastes, text = append(e.pastes, label, text), label
	}
	e.pending.WriteString(text)
	return nil
}
