package hub

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// preferredAuthor publishes MLX conversions.
const preferredAuthor = "mlx-community"

// Found is a model in the results of a search.
type Found struct {
	ID, Author       string
	Downloads, Likes int64
	LastModified     time.Time
	Tags             []string
}

// Search lists the hub's most downloaded models whose ids contain the query: those of
// mlx-community, or anyone's if it has none.
func (h *Client) Search(ctx context.Context, query string, limit int) ([]Found, error) {
	found, err := h.search(ctx, query, preferredAuthor, limit)
	if err == nil && len(found) == 0 {
		found, err = h.search(ctx, query, "", limit)
	}
	if err != nil {
		return nil, fmt.Errorf("searching the hub: %w", err)
	}
	return found, nil
}

func (h *Client) search(ctx context.Context, query, author string, limit int) (found []Found, err error) {
	// Without "full" the hub leaves out the author and the date.
	terms := url.Values{"search": {query}, "sort": {"downloads"}, "limit": {strconv.Itoa(limit)}, "full": {"true"}}
	if author != "" {
		terms.Set("author", author)
	}
	err = h.get(ctx, http.MethodGet, "/api/models?"+terms.Encode(), func(reply *http.Response) error {
		found = nil
		return decodeReply(reply, &found)
	})
	return found[:min(len(found), max(limit, 0))], err
}
