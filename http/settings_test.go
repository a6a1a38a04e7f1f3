package http

import (
	"net/http/httptest"
	"strings"
	"testing"
)

func TestSettingsAreNotForAManagerOnAnotherComputerOrBehindAProxy(t *testing.T) {
	node, remote := withKeys(t)
	for _, route := range []string{"GET /v1/settings", "PATCH /v1/settings", "POST /v1/restart"} {
		method, path, _ := strings.Cut(route, " ")
		if reply := remote("root", method, path, `{}`, 403); !strings.Contains(reply, "its own computer") {
			t.Errorf("%s: %s", route, reply)
		}
		for key, proxy := range map[string]string{"root": "192.168.1.9", "ann": ""} {
			request, reply := localRequest(method, path, `{}`), httptest.NewRecorder()
			request.Header.Set("Authorization", "Bearer exo-key-"+key)
			request.Header.Set("X-Forwarded-For", proxy)
			if node.handler().ServeHTTP(reply, request); reply.Code != 403 {
				t.Errorf("%s as %s: got %d", route, key, reply.Code)
			}
		}
	}
}
