package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"exo/core"
)

var (
	membersDesc   = prometheus.NewDesc("exo_cluster_members", "Nodes in this node's session.", nil, nil)
	masterDesc    = prometheus.NewDesc("exo_is_master", "1 if this node is master.", nil, nil)
	inFlightDesc  = prometheus.NewDesc("exo_requests_in_flight", "Requests that this node has accepted and not ended.", nil, nil)
	instancesDesc = prometheus.NewDesc("exo_instances", "Instances in the cluster.", []string{"state"}, nil)
)

// viewCollector reads its gauges at each scrape, so an idle node spends nothing on them.
type viewCollector func() core.View

func (viewCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{membersDesc, masterDesc, inFlightDesc, instancesDesc} {
		descs <- desc
	}
}

func (look viewCollector) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	view := look()
	gauge(membersDesc, len(view.Members()))
	gauge(inFlightDesc, view.Requests)
	if view.Nodes[0].Master == view.Self {
		gauge(masterDesc, 1)
	} else {
		gauge(masterDesc, 0)
	}
	instances := map[core.Condition]int{core.Waiting: 0, core.Starting: 0, core.Ready: 0, core.Parked: 0}
	for instance := range view.State.Wishes() {
		instances[view.Condition(instance.ID)]++
	}
	for condition, count := range instances {
		gauge(instancesDesc, count, string(condition))
	}
}
