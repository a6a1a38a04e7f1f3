// Exo joins this computer to a cluster that serves language and image models.
package main

import (
	"os"

	"exo/cmd/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
