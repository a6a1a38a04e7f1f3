package wire

// A Stack is the set of Python packages that a model's runners need. A node installs one when a
// model first needs it.
type Stack string

// The stacks.
const (
	TextStack   Stack = ""
	VisionStack Stack = "vision"
	ImageStack  Stack = "images"
)

// Stack returns the packages that the model's runners need.
func (c Card) Stack() Stack {
	if c.Sees {
		return VisionStack
	}
	if c.Draws() {
		return ImageStack
	}
	return TextStack
}
