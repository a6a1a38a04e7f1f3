package cli

import (
	"fmt"

	"exo/cmd/internal/screen"
	"exo/core"
	"exo/core/cluster"
	"exo/http/overview"
)

// progress describes an instance that is starting, summed over its nodes. It is empty when there is
// nothing to count.
func progress(view core.View, instance cluster.Instance, request *cluster.InstanceSpec) string {
	card := request.Card
	var download cluster.Download
	for _, node := range view.Members() {
		for _, d := range node.Status.Downloads {
			if d.Model == card.Model || d.Model == card.TowerRepo || (request.Draft != nil && d.Model == request.Draft.Model) {
				download.Done += d.Done
				download.Total += d.Total
				download.BytesPerSecond += d.BytesPerSecond
			}
		}
	}
	if download.Total > 0 {
		return "downloading " + screen.Bar(download.Done, download.Total) + " " + downloadText(download)
	}

	loaded := 0
	if a := instance.Assignment; a != nil {
		for rank := range a.Shards {
			report, _ := view.Report(a, rank)
			loaded += report.LayersLoaded
		}
		if a.Tensor {
			loaded /= len(a.Shards) // Every rank loads every layer.
		}
	}
	if loaded == 0 {
		return ""
	}
	return fmt.Sprintf("loading     %s %d of %d layers", screen.Bar(int64(loaded), int64(card.Layers)), loaded, card.Layers)
}

func downloadText(download cluster.Download) string {
	text := fmt.Sprintf("%s of %s", overview.Size(download.Done), overview.Size(download.Total))
	if download.BytesPerSecond > 0 {
		text += fmt.Sprintf(", %s, %s left", overview.Rate(download.BytesPerSecond), download.TimeLeft())
	}
	return text
}
