// Command waybill sends, consumes and awaits messages on Kafka and Iggy.
//
// Results go to standard output, and all else to standard error. The exit code
// is 0 when done, 1 for an error, 2 for wrong usage, and 3 for a time-out.
// docs/cli.md is the manual.
//
// # Files
//
// Each command has a file of its name: "waybill lag" is lag.go. A large command has more files
// with that prefix, such as consume_output.go. The other files are shared:
//
//	main.go            the list of commands, the app that each runs with, and the exit codes
//	settings.go        the global flags, and the broker and settings that they select
//	connect.go         opening and closing a broker or a consumer, and time-outs for requests
//	database.go        --db, and the SQL drivers, which only the command links
//	database_tables.go --schema, and finding a component's tables and their version
//	flags.go           small groups of flags, such as --topic, --pattern and --group
//	flags_filter.go    --key, --header, --json-path and --xpath, which select messages
//	flags_start.go     --from and --last
//	flags_module.go    --wasm, --args, and a module's limits
//	flags_project.go   --lang and the folder of "matcher new" and "transform new"
//	flags_repeated.go  refusing a flag that is given twice
//	flags_service.go   --services and --service
//	registry.go        --registry and --subject, and decoding and encoding what comes from tables and files
//	input.go           reading files and standard input
//	list.go            printing a list of any length, and its cells
//	output.go          printing JSON lines and tables
//	progress.go        the message count on a terminal
//	secrets.go         keeping passwords in arguments out of errors
//	trial*.go          what "matcher test" and "transform test" share: samples, rows and --expect
//
// # Adding a command
//
// The parser is github.com/alecthomas/kong, which makes flags and help from struct tags.
// lag.go is a short command to copy, and matcher.go one with subcommands.
//
//  1. In NAME.go, declare a struct nameCmd with a field for each flag. Embed the shared
//     groups of flags that fit, so that a flag means the same in every command.
//  2. Give it the method Run(a *app) error. Return usage(...) for a wrong command line. Get a
//     dialer from a.producerSettings, a.consumerSettings or a.groupSettings, and pass it to
//     a.withBroker. Print with a.printJSON or a.printTable. Keep the real work in a library package.
//  3. Add a field for it to the struct commands in main.go.
//  4. In NAME_test.go, run it as a process with newShell from harness_test.go.
//  5. Describe it in docs/cli.md.
package main
