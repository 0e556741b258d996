package admin

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// queryOf refuses a query that r.URL.Query would silently drop a part of. Unless ok, it has replied.
func queryOf(w http.ResponseWriter, r *http.Request) (query url.Values, ok bool) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		reply(w, http.StatusBadRequest, "The query cannot be read. Write % as %25, and ; as %3B.")
	}
	return query, err == nil
}

// askedKey reads ?key=KEY&db=N. Unless ok, it has replied.
func askedKey(w http.ResponseWriter, r *http.Request) (key string, db int, ok bool) {
	query, ok := queryOf(w, r)
	if !ok {
		return "", 0, false
	}
	if !query.Has("key") {
		reply(w, http.StatusBadRequest, "Name a key, as in ?key=orders:1&db=0.")
		return "", 0, false
	}
	db, err := strconv.Atoi(cmp.Or(query.Get("db"), "0"))
	if err != nil || db < 0 {
		reply(w, http.StatusBadRequest, "The database must be a number, 0 or more.")
		return "", 0, false
	}
	key = query.Get("key")
	if strings.HasPrefix(key, `"`) { // the form in which the page shows a key that is not one plain word
		if key, err = strconv.Unquote(key); err != nil {
			reply(w, http.StatusBadRequest, `A key that starts with a quote must be a whole quoted string, such as "a b\xff" or "\"a".`)
			return "", 0, false
		}
	}
	return key, db, true
}
