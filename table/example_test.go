package table_test

import (
	"fmt"
	"os"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/table"
)

func ExampleWriter() {
	w, err := table.NewWriter(os.Stdout, table.CSV)
	if err == nil {
		err = w.Write([]broker.Message{{Topic: "orders", Offset: 7, Time: time.Unix(1772366400, 0), Key: []byte("Y1001"), Value: []byte("=SUM(A:A)")}})
	}
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// topic,partition,offset,timestamp,key,headers,value
	// "orders",0,7,2026-03-01T12:00:00.000000Z,"Y1001","[]","'=SUM(A:A)"
}
