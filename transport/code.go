package transport

import (
	"crypto/rand"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"exo/core/cluster"
)

// A Code is an invitation's nine digits. Seven are secret. The first two derive from the inviter's id, so
// that a joiner does not use up other nodes' attempts.
type Code string

const prefixDigits = 2

var codeDigits = regexp.MustCompile(`^[0-9]{9}$`)

// NewCode returns a random code for a node to invite with.
func NewCode(inviter cluster.NodeID) Code {
	secret, _ := rand.Int(rand.Reader, big.NewInt(1e7)) // That reader never fails.
	return Code(fmt.Sprintf("%s%07d", prefixOf(inviter), secret))
}

// ParseCode takes a code however its digits are grouped. Its error does not quote the text.
func ParseCode(text string) (Code, error) {
	digits := strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.IsPunct(r) {
			return -1
		}
		return r
	}, text)
	if !codeDigits.MatchString(digits) {
		return "", &cluster.StatusError{Code: cluster.Invalid, Reason: `a code has nine digits, such as 123-456-789; "exo invite" prints one`}
	}
	return Code(digits), nil
}

// String groups the digits in threes.
func (c Code) String() string { return string(c[:3] + "-" + c[3:6] + "-" + c[6:]) }

func (c Code) couldBeFrom(node cluster.NodeID) bool {
	return string(c[:prefixDigits]) == prefixOf(node)
}

func prefixOf(node cluster.NodeID) string {
	start, _ := strconv.ParseUint(node.Short(), 16, 32) // Ids are hex.
	return fmt.Sprintf("%02d", start%100)
}
