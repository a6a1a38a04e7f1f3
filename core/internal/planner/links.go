package planner

import (
	"fmt"
	"slices"

	"exo/core/cluster"
)

// maxLinks keeps snapshots small, and routing fast.
const maxLinks = 256

// link makes, replaces or removes a link. Removing one that is not there is no error.
func (p *Planner) link(link cluster.InstanceLink, by cluster.CommandID) cluster.Answer {
	state := p.log.State()
	held, _ := state.InstanceLink(link.ID)
	removes := len(link.Prefill)+len(link.Decode) == 0
	if held.By == by || (removes && len(held.Prefill) == 0) {
		return cluster.Answer{}
	}
	link.Prefill, link.Decode = slices.Compact(slices.Sorted(slices.Values(link.Prefill))), slices.Compact(slices.Sorted(slices.Values(link.Decode)))
	if !removes {
		if answer := checkLink(link, state); answer.Err != nil {
			return answer
		}
	}
	link.By, link.Version = by, cluster.Version{Counter: held.Version.Counter + 1, Master: state.Session.Master}
	p.log.Append(cluster.Entry{InstanceLink: &link})
	return cluster.Answer{}
}

func checkLink(link cluster.InstanceLink, state cluster.State) cluster.Answer {
	live := state.LiveLinks()
	switch {
	case len(link.Prefill) == 0 || len(link.Decode) == 0:
		return refuse(cluster.Invalid, "a link needs an instance that prefills and one that decodes")
	case len(live) >= maxLinks && !slices.ContainsFunc(live, func(other cluster.InstanceLink) bool { return other.ID == link.ID }):
		return refuse(cluster.Invalid, fmt.Sprintf("the cluster has %d links already: remove one", maxLinks))
	}
	for _, id := range slices.Concat(link.Prefill, link.Decode) {
		if state.Spec(id) == nil {
			return notFound(id)
		}
		if slices.Contains(link.Prefill, id) && slices.Contains(link.Decode, id) {
			return refuse(cluster.Invalid, fmt.Sprintf("instance %q is on both sides of the link", id))
		}
		if err := state.Spec(link.Prefill[0]).SharesCache(state.Spec(id)); err != nil {
			return refuse(cluster.Invalid, fmt.Sprintf("instances %q and %q cannot be linked: %v", link.Prefill[0], id, err))
		}
	}
	for _, other := range slices.DeleteFunc(live, func(other cluster.InstanceLink) bool { return other.ID == link.ID }) {
		if from, to := common(other.Prefill, link.Prefill), common(other.Decode, link.Decode); from != "" && to != "" {
			return refuse(cluster.Conflict, fmt.Sprintf("instance %.8s already prefills for %.8s, in link %.8s", from, to, other.ID))
		}
		if from, to := common(other.Prefill, link.Decode), common(other.Decode, link.Prefill); from != "" && to != "" {
			return refuse(cluster.Conflict, fmt.Sprintf("instances %.8s and %.8s cannot be linked both ways: change link %.8s", from, to, other.ID))
		}
	}
	return cluster.Answer{}
}

// common returns an instance that is in both lists, or nothing.
func common(a, b []cluster.InstanceID) cluster.InstanceID {
	if i := slices.IndexFunc(a, func(id cluster.InstanceID) bool { return slices.Contains(b, id) }); i >= 0 {
		return a[i]
	}
	return ""
}
