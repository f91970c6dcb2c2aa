package store_test

// The controller declares most of the tables that stored_test.go reads.
import _ "github.com/weftfabric/weft/controller"
