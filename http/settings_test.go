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

func TestSettingsAreNotForAnotherSitesPageThatMayUseTheRest(t *testing.T) {
	node, _ := withKeys(t)
	for _, origin := range []string{"http://localhost:3000", "file://", "app://editor"} {
		for route, want := range map[string]int{"GET /v1/cluster": 200, "GET /v1/settings": 403, "PATCH /v1/settings": 403, "POST /v1/restart": 403} {
			method, path, _ := strings.Cut(route, " ")
			request, reply := localRequest(method, path, `{}`), httptest.NewRecorder()
			request.Header.Set("Origin", origin)
			if node.handler().ServeHTTP(reply, request); reply.Code != want {
				t.Errorf("%s from %s: got %d", route, origin, reply.Code)
			}
		}
	}
}
