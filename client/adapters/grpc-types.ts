/**
 * A client or server interceptor. TypeScript takes the classes of two versions of grpc-js for different types, and the
 * application's version need not be Weir's, so this names none of them.
 */
// biome-ignore lint/suspicious/noExplicitAny: nothing narrower fits every version
export type GrpcInterceptor = (description: any, next: any) => any;
