package main

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

var (
	tString, tBytes, tInt, tBool = cel.StringType, cel.BytesType, cel.IntType, cel.BoolType

	tMap         = cel.MapType(tString, tString)
	tURL         = cel.ObjectType("xray.URL")
	tReverse     = cel.ObjectType("xray.Reverse")
	tRequest     = cel.ObjectType("xray.Request")
	tResponse    = cel.ObjectType("xray.Response")
	tTCPRequest  = cel.ObjectType("xray.TCPRequest")
	tTCPResponse = cel.ObjectType("xray.TCPResponse")
	tConnection  = cel.ObjectType("xray.Connection")
	tAddress     = cel.ObjectType("xray.Address")
)

var fieldTypes = map[string]map[string]*cel.Type{
	tURL.TypeName(): {
		"scheme": tString, "domain": tString, "host": tString, "port": tString,
		"path": tString, "query": tString, "fragment": tString,
	},
	tReverse.TypeName(): {"url": tURL, "domain": tString, "ip": tString, "is_domain_name_server": tBool},
	tRequest.TypeName(): {
		"url": tURL, "method": tString, "content_type": tString, "headers": tMap,
		"body": tBytes, "raw": tBytes, "raw_header": tBytes,
	},
	tResponse.TypeName(): {
		"url": tURL, "status": tInt, "content_type": tString, "headers": tMap, "latency": tInt,
		"body": tBytes, "raw": tBytes, "raw_header": tBytes,
		"title": tBytes, "title_string": tString, "body_string": tString,
	},
	tTCPRequest.TypeName():  {"raw": tBytes},
	tTCPResponse.TypeName(): {"raw": tBytes, "conn": tConnection},
	tConnection.TypeName():  {"source": tAddress, "destination": tAddress},
	tAddress.TypeName():     {"transport": tString, "addr": tString, "port": tString},
}

// A provider tells the type checker about the fields above.
type provider struct{ types.Provider }

func (p provider) FindStructType(name string) (*types.Type, bool) {
	if _, known := fieldTypes[name]; known {
		return types.NewTypeTypeWithParam(cel.ObjectType(name)), true
	}
	return p.Provider.FindStructType(name)
}

func (p provider) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	found, known := fieldTypes[name][field]
	return &types.FieldType{Type: found}, known
}

type fields = map[string]any

type object struct {
	kind   *cel.Type
	fields fields
	// What a placeholder inserts.
	text string
}

func (o *object) Type() ref.Type              { return o.kind }
func (o *object) Value() any                  { return o }
func (o *object) Equal(other ref.Val) ref.Val { return types.Bool(ref.Val(o) == other) }

func (o *object) Get(field ref.Val) ref.Val {
	return types.DefaultTypeAdapter.NativeToValue(o.fields[asText(field)])
}

func (o *object) ConvertToNative(reflect.Type) (any, error) {
	return nil, fmt.Errorf("%s has no native form", o.kind)
}

func (o *object) ConvertToType(ref.Type) ref.Val {
	return types.NewErr("%s cannot be converted", o.kind)
}

func urlObject(address *url.URL) *object {
	return &object{tURL, fields{
		"scheme": address.Scheme, "domain": address.Hostname(), "host": address.Host, "port": address.Port(),
		"path": address.Path, "query": address.RawQuery, "fragment": address.Fragment,
	}, address.String()}
}

// A headerMap ignores the case of a key. An absent one is null: unequal to any string, and otherwise an error.
type headerMap struct{ traits.Mapper }

func newHeaderMap(header http.Header) headerMap {
	joined := map[string]string{}
	for name, values := range header {
		joined[strings.ToLower(name)] = strings.Join(values, ",")
	}
	return headerMap{types.NewStringStringMap(types.DefaultTypeAdapter, joined)}
}

func (h headerMap) Get(key ref.Val) ref.Val {
	if value, present := h.Mapper.Find(types.String(strings.ToLower(asText(key)))); present {
		return value
	}
	return types.NullValue
}

func (h headerMap) Find(key ref.Val) (ref.Val, bool) { return h.Get(key), true }
func (h headerMap) Contains(key ref.Val) ref.Val     { return types.Bool(h.Get(key) != types.NullValue) }

func asText(value ref.Val) string {
	switch value := value.(type) {
	case types.Bytes:
		return string(value)
	case *object:
		return value.text
	}
	return fmt.Sprint(value.Value())
}
