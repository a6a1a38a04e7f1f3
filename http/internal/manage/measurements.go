package manage

import (
	"exo/core"
	"exo/http/internal/jsonio"
)

// measurements is what placement knows of a node's speed.
func measurements(node core.NodeView) any {
	paths := object{}
	for _, link := range node.Reading.Links {
		if path := link.Fastest; path != nil {
			paths[string(link.Peer)] = object{
				"ipAddress": path.IP, "latencySeconds": path.Latency.Seconds(), "bytesPerSecond": path.BytesPerSecond,
			}
		}
	}
	return object{"memoryBytesPerSecond": jsonio.OrNull(node.Reading.Bandwidth), "paths": paths}
}
