package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// dbFlag selects the application's database.
type dbFlag struct {
	DB string `name:"db" placeholder:"URL" help:"The database: postgres://, mysql://, mariadb:// or sqlite:PATH. Default: $WAYBILL_DB."`
}

// A database is an open pool, and its kind.
type database struct {
	*sql.DB
	kind sqlstore.Kind
}

// open returns once the database answers. No error quotes the URL, which may hold a password.
func (f dbFlag) open(ctx context.Context) (db database, err error) {
	address := strings.TrimSpace(cmp.Or(f.DB, os.Getenv("WAYBILL_DB")))
	scheme, rest, _ := strings.Cut(address, ":")
	switch strings.ToLower(scheme) {
	case "":
		err = usage("give --db URL, or set $WAYBILL_DB")
	case "sqlite", "sqlite3":
		db, err = openSQLite(strings.TrimPrefix(rest, "//"))
	case "postgres", "postgresql":
		db, err = openServer(address, openPostgres)
	case "mysql", "mariadb":
		db, err = openServer(address, openMySQL)
	default:
		err = usage("the database's URL must begin with postgres://, mysql://, mariadb:// or sqlite:")
	}
	if err != nil {
		return db, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := db.PingContext(ctx); err != nil {
		_ = db.Close()
		return db, errors.New("connect to the database: " + err.Error()) // not wrapped, as an outage is no time-out for exitCode
	}
	return db, nil
}

func openSQLite(path string) (database, error) {
	if path == "" {
		return database{}, usage("give the database's file, as in sqlite:shop.db")
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return database{}, fmt.Errorf("open the database: %w", err)
	case !info.Mode().IsRegular():
		return database{}, fmt.Errorf("open the database: %s is not a file", path)
	}
	if path, err = filepath.Abs(path); err != nil {
		return database{}, err
	}
	// mode=rw creates no file, and the URL keeps a ? or a % in the name from being read as a setting.
	source := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "mode=rw&_pragma=busy_timeout(30000)"}
	db, err := sql.Open("sqlite", source.String())
	return database{db, sqlstore.SQLite}, err
}

// openServer takes the password out of the URL before a driver sees it, since their errors quote what they can't parse.
func openServer(address string, open func(u *url.URL, password string) (database, error)) (database, error) {
	malformed := usage("the database's URL isn't scheme://user:password@host:port/database?setting=value: percent-encode any of @ : / ? # %% in the user and the password")
	u, err := url.Parse(address)
	// An unencoded / ? or # in a password ends the host early, and leaves the rest where errors show it.
	if err != nil || u.Opaque != "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@") || strings.Contains(address, "#") || strings.ContainsAny(u.Path, "&=") {
		return database{}, malformed
	}
	settings, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return database{}, malformed
	}
	password, _ := u.User.Password()
	password = cmp.Or(settings.Get("password"), password)
	if user := cmp.Or(settings.Get("user"), u.User.Username()); user != "" {
		u.User = url.User(user)
	} else {
		u.User = nil
	}
	settings.Del("user")
	settings.Del("password")
	u.RawQuery = strings.ReplaceAll(settings.Encode(), "+", "%20") // PostgreSQL's URLs have no + for a space
	db, err := open(u, password)
	if err != nil {
		return db, usage("the database's URL: %w", err)
	}
	return db, nil
}

func openPostgres(u *url.URL, password string) (database, error) {
	u.Path = cmp.Or(u.Path, "/") // or a URL without a host would lose its //
	cfg, err := pgx.ParseConfig(u.String())
	if err != nil {
		return database{}, err
	}
	cfg.Password = cmp.Or(password, cfg.Password)
	return database{stdlib.OpenDB(*cfg), sqlstore.PostgreSQL}, nil
}

func openMySQL(u *url.URL, password string) (database, error) {
	settings := u.Query()
	socket := settings.Get("socket")
	settings.Del("socket")
	network, address := "tcp", u.Host
	if socket != "" {
		network, address = "unix", socket
	}
	cfg, err := mysql.ParseDSN(network + "(" + address + ")/?" + settings.Encode())
	switch {
	case err != nil:
		return database{}, err
	case len(cfg.Params) > 0: // the driver would run each as a SET statement
		return database{}, fmt.Errorf("unknown setting %q; for TLS, write tls=true", slices.Min(slices.Collect(maps.Keys(cfg.Params))))
	}
	cfg.User, cfg.Passwd, cfg.DBName = u.User.Username(), password, strings.TrimPrefix(u.Path, "/")
	cfg.Logger = new(mysql.NopLogger)
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return database{}, err
	}
	return database{sql.OpenDB(connector), sqlstore.MySQL}, nil
}
