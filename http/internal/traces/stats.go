package traces

import "math"

// A stat sums up the durations of some spans.
type stat struct {
	TotalUs int64   `json:"totalUs"`
	Count   int     `json:"count"`
	MinUs   int64   `json:"minUs"`
	MaxUs   int64   `json:"maxUs"`
	AvgUs   float64 `json:"avgUs"`
}

type breakdown struct {
	ByCategory map[string]stat `json:"byCategory"`
}

func (b breakdown) add(category string, us int64) {
	s, seen := b.ByCategory[category]
	if !seen {
		s.MinUs = us
	}
	s.TotalUs, s.Count, s.MinUs, s.MaxUs = s.TotalUs+us, s.Count+1, min(s.MinUs, us), max(s.MaxUs, us)
	s.AvgUs = float64(s.TotalUs) / float64(s.Count)
	b.ByCategory[category] = s
}

func (t trace) stats() object {
	all, byRank := breakdown{map[string]stat{}}, map[int]breakdown{}
	first, last := int64(math.MaxInt64), int64(0)
	for _, span := range t.spans {
		if _, seen := byRank[span.Rank]; !seen {
			byRank[span.Rank] = breakdown{map[string]stat{}}
		}
		all.add(span.Category, span.DurationUs)
		byRank[span.Rank].add(span.Category, span.DurationUs)
		first, last = min(first, span.StartUs), max(last, span.StartUs+span.DurationUs)
	}
	return object{"taskId": t.Task, "totalWallTimeUs": max(last-first, 0), "byCategory": all.ByCategory, "byRank": byRank}
}
