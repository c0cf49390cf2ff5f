// For JniGlobal in tests/java/why/Leaking.java.

#include <jni.h>

JNIEXPORT void JNICALL Java_JniGlobal_register(JNIEnv *env, jclass type, jobject callback) {
    (void)type;
    (*env)->NewGlobalRef(env, callback);
}
