// Exo joins this computer to a cluster that serves language models.
package main

import (
	"os"

	"exo/cmd/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
