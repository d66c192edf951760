package command

import (
	"fmt"
	"net"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/rp-connect-python/rp-connect-python/internal/link"
)

// Link is the command that the Python package starts as its child.
func Link() *cli.Command {
	return &cli.Command{
		Name:   "link",
		Usage:  "Serve components to the Python program that started this process",
		Hidden: true,
		Flags: []cli.Flag{
			&cli.UintFlag{Name: "fd", Required: true, Usage: "The inherited socket"},
			&cli.BoolFlag{Name: "low-latency", Usage: "Keep to one core until a write is large"},
		},
		Action: func(c *cli.Context) error {
			inherited := os.NewFile(uintptr(c.Uint("fd")), "link")
			socket, err := net.FileConn(inherited)
			if err != nil {
				return fmt.Errorf("--fd must be a socket from rp_connect: %w", err)
			}
			// Unlike the inherited descriptor, the copy does not pass to our own children.
			_ = inherited.Close()
			return link.Serve(socket, c.Bool("low-latency"))
		},
	}
}
