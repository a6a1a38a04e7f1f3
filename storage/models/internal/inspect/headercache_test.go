package inspect

import "testing"

func TestTheHeaderCacheIsBounded(t *testing.T) {
	var cache HeaderCache
	header := make([]byte, cachedHeaderBytes/2)
	for _, commit := range []string{"1", "2", "2", "3"} {
		cache.put(headerKey{commit: commit}, header)
	}
	if _, kept := cache.get(headerKey{commit: "1"}); kept || len(cache.headers) != 2 {
		t.Errorf("it holds %v", cache.order)
	}
}
